# Stands in for CIM, with the classes, properties and types that Microsoft documents. The machine is invented.
function Get-CimInstance([string] $ClassName, [string] $Namespace = 'root/cimv2') {
    $instances = switch ("$Namespace/$ClassName") {
        'root/cimv2/Win32_Processor' {
            1..2 | ForEach-Object { @{ Name = 'Intel(R) Xeon(R) Gold 6326 CPU @ 2.90GHz  '; Manufacturer = 'GenuineIntel'
                Architecture = [uint16] 9; NumberOfCores = [uint32] 16; NumberOfLogicalProcessors = [uint32] 32 } }
        }
        'root/cimv2/Win32_PhysicalMemory' {
            0..1 | ForEach-Object { @{ Tag = "Physical Memory $_"; DeviceLocator = 'DIMM 0'; Capacity = [uint64] 32GB; Speed = [uint32] 3200
                SMBIOSMemoryType = [uint32] 26; Manufacturer = 'Unknown'; PartNumber = 'M393A4K40EB3  '; SerialNumber = "4B1D22F$_" } }
        }
        'root/cimv2/Win32_OperatingSystem' {
            @{ Caption = 'Microsoft Windows Server 2022 Standard'; Version = '10.0.20348'; TotalVisibleMemorySize = [uint64] 66592768 }
        }
        'root/cimv2/Win32_ComputerSystemProduct' {
            @{ Vendor = 'Example'; Name = 'Rack 750'; IdentifyingNumber = '7XK2Q93'; UUID = '4C4C4544-0058-4B10-8032-B7C04F513933' }
        }
        'root/cimv2/Win32_BIOS' { @{ SMBIOSBIOSVersion = '1.13.2' } }
        'root/cimv2/Win32_BaseBoard' { @{ SerialNumber = 'Default string' } }
        'root/cimv2/Win32_VideoController' {
            @{ Name = 'NVIDIA L4'; PNPDeviceID = 'PCI\VEN_10DE&DEV_27B8&SUBSYS_16CA10DE&REV_A1\4&2F1C3B7A&0&0010'
                DriverVersion = '31.0.15.5222'; ConfigManagerErrorCode = [uint32] 0 }
            @{ Name = 'Matrox G200eW3'; PNPDeviceID = 'PCI\VEN_102B&DEV_0536&SUBSYS_090E1028&REV_04\5&1A&0&00E4' }
            @{ Name = 'Microsoft Remote Display Adapter'; PNPDeviceID = 'SWD\REMOTEDISPLAYENUM\RDPIDD' }
        }
        'root/StandardCimv2/MSFT_NetAdapter' {
            @{ Name = 'Ethernet'; ConnectorPresent = $true; InterfaceOperationalStatus = [uint32] 1; Speed = [uint64] 25000000000
                PermanentAddress = '0C42A1000001'; NdisPhysicalMedium = [uint32] 14; PnPDeviceID = 'PCI\VEN_15B3&DEV_1017' }
            @{ Name = "R$([char] 0xe9)seau 2"; ConnectorPresent = $true; InterfaceOperationalStatus = [uint32] 2; Speed = $null
                PermanentAddress = '0C42A1000002'; NdisPhysicalMedium = [uint32] 14 }
            @{ Name = 'vEthernet (Default Switch)'; ConnectorPresent = $false; InterfaceOperationalStatus = [uint32] 1; Speed = [uint64] 100000000000 }
        }
        'root/Microsoft/Windows/Storage/MSFT_PhysicalDisk' {
            @{ DeviceId = '0'; Size = [uint64] 1920383410176; Model = 'Flash 1733'; FirmwareVersion = 'EPK9CB5Q'; SerialNumber = 'S64GNE0R500123.'
                CimInstanceProperties = @{ BusType = @{ Value = [uint16] 17 }; MediaType = @{ Value = [uint16] 4 } } }
            @{ DeviceId = '1'; Size = [uint64] 10GB; Model = 'Virtual Disk'
                CimInstanceProperties = @{ BusType = @{ Value = [uint16] 15 }; MediaType = @{ Value = [uint16] 0 } } }
        }
        default { throw "Invalid class $Namespace/$ClassName" }
    }
    $instances | ForEach-Object { [pscustomobject] $_ }
}
